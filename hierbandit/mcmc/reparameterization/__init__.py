"""The change of variables under which the posterior is nearly standard normal."""
