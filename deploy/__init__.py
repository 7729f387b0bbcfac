"""What it takes to run the service: none of it is part of the installed package."""
