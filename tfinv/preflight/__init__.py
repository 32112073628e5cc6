"""The check before any measuring: is this a classifier that is fed rightly and has learned?"""
