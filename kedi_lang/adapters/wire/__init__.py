"""What passes between any framework and a provider over HTTP: where it goes, and how it is mended on the way.

This lies below the questions, so nothing here changes the identity of a call.
"""
