"""Arrays: making, viewing, copying and sharing them."""
