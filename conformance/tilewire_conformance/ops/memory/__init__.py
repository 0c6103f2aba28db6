"""The program that runs both the embedding lookup and the KV append."""
