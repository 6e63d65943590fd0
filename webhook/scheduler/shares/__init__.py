"""What each team owns and uses, where that puts its gangs, and whose room they may take."""
