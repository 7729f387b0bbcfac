"""Signs that an input is misread, gathered from each step's result in bounded memory."""
