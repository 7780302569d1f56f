"""What the line remembers: results in SQLite, images beside it, and operators' corrections."""
