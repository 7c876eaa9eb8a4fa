"""What the report's pictures show. No verdict depends on any of it."""
