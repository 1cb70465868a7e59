"""`SceneGraph`, its forms and its views."""
