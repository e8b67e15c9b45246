"""Section 4 of Acar and Motro: their observations, their noise, the methods compared, and the pages drawn."""
