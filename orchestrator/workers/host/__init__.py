"""The worker's side: it holds clones of folders, and runs calls in them."""
