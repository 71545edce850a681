"""`belated` with a journal that is never trimmed, so that a check can read back every event."""

import sys
from functools import partial

from belated.cli import main, state

COMMAND = (sys.executable, "-P", __file__)

if __name__ == "__main__":
    state.Options = partial(state.Options, keep_journal=True)
    main()
