"""Teaching a model from a folder of video: the study, its questions, the server and its page."""
