"""Relatedness networks of search queries and of kinds of goal."""
