"""How large samples get, and the budgets that hold them."""
