"""Frames in and out: video files, folders of images and arrays in memory."""
