"""What the rewrites share. Nothing here is a rewrite."""
