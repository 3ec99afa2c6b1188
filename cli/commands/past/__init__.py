"""Commands that read, undo or copy what agents have done."""
