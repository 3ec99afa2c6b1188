"""The keeper's process: `python -m tools.history.keeper STORE LISTENER`."""

import gc

from events.home.python import import_msgspec_lightly

OBJECTS_PER_COLLECTION = 500_000  # imports and walks make many, and few cycles

if __name__ == "__main__":
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    import_msgspec_lightly()
    from tools.history.keeper.server import main

    main()
