"""Every estimate, interval and p-value. Nothing else corrects a statistic."""
