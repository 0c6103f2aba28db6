"""Running the user's compiler, and finding its flags."""
