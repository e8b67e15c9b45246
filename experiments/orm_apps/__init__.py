"""A lending library, written with Django and with SQLAlchemy, whose N+1 loops are known from the code."""
