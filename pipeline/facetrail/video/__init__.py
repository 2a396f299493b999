"""Video files, photos, cameras and encoding: the only package that knows PyAV."""
