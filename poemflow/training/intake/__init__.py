"""Takes in the user's model and images, and checks them before any long work."""

from poemflow.training.intake.take_in import Intake, take_in

__all__ = ["Intake", "take_in"]
