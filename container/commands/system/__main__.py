"""Usage: system sudo ARGUMENT... | save | restore | describe

`save` and `restore` print a line for each thing that the user should know.
"""

import os
import sys

sys.path.append(os.path.dirname(sys.path.pop(0)))

from system import image, saving, sudo

command, *arguments = sys.argv[1:]
if command == "describe":
    image.describe()
elif command == "sudo":
    sys.exit(sudo.main(arguments))
else:
    for line in saving.save() if command == "save" else saving.restore():
        print(line)
