"""The three protocols: each turns a conversation into a body, and a stream back into blocks."""
