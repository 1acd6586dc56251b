"""A config file, and the database and channels that its monitors share."""

from rocmonitor.deployment.resources import Deployment

__all__ = ["Deployment"]
