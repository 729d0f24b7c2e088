"""What leaves a fit: its file, and what that file may hold."""
