"""The keeper's process: `python -m tools.history.keeper STORE LISTENER`."""

import gc
import sys

OBJECTS_PER_COLLECTION = 500_000  # imports and walks make many, and few cycles

if __name__ == "__main__":
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    # msgspec does without this module, which would be an eighth of the start and of the memory.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    from tools.history.keeper.server import main

    del sys.modules["typing_extensions"]
    main()
