"""What keeps old programs and old files working."""
