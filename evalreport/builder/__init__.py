"""Runs the analyses and collects their results into a report or a leaderboard."""
