"""`sudo`, and the keeping of what it changes from one start of a workspace to the next.

The system's folders belong to the sandbox's user (see `container/image/hand_over.sh`), and fakeroot
lets programs believe that they are root. So nothing here has any privilege. A container always
starts on the pure image, and the saved changes are put back only once it is confined.
"""
