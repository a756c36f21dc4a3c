"""These modules decide what each page says. They build blocks, and leave rendering to others."""
