import sys
from pathlib import Path

# The stored pickles import their models by name.
sys.path.insert(0, str(Path(__file__).parent))
