"""`python -m app PORT`: the process that `running_service` starts."""

import sys

from app.launch import serve

serve(port=int(sys.argv[1]))
