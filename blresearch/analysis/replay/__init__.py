"""A strategy's trades as shares and money, and their replay in vectorbt."""
