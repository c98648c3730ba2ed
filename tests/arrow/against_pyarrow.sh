#!/usr/bin/env bash
# Usage: against_pyarrow.sh LIBSA2A
# Runs against_pyarrow.py with TEST_PYTHON, which is python3 by default.
set -euo pipefail
# shellcheck source=tests/support/skip.bash
source "$(dirname "$0")/../support/skip.bash"

python=${TEST_PYTHON:-python3}
"$python" -c 'import pyarrow, pytest' 2>/dev/null || skip software "$python lacks pyarrow or pytest"
LIBSA2A=$1 exec "$python" -B -m pytest -q -rs -p no:cacheprovider "${0%.sh}.py"
