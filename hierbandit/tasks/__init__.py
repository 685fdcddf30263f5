"""Experimental designs and reward schedules."""
