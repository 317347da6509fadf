"""Measurements of speed, memory and precision. They print figures and assert nothing."""
