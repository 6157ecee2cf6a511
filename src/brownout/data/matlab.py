"""The numeric arrays of a MATLAB file."""

import math
import zlib
from typing import Any

from numpy.typing import NDArray

from brownout.errors import InputError
from brownout.files import StrPath, checked_input

LIMIT_BYTES = 500_000_000
LIMIT_VALUES = 100_000_000

_NUMERIC = ("double", "single", "int", "uint")


def read_matlab(path: StrPath) -> dict[str, NDArray[Any]]:
    """Return the numeric variables that are more than one number, by name."""
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    file = checked_input(path, "recording", LIMIT_BYTES)
    try:
        sizes = {
            name: math.prod(shape)
            for name, shape, kind in whosmat(file)
            if kind.startswith(_NUMERIC) and math.prod(shape) > 1
        }
        if (total := sum(sizes.values())) > LIMIT_VALUES:
            raise InputError(
                f"the recording {file} holds {total:,} values; the limit is {LIMIT_VALUES:,}."
            )
        if not sizes:
            raise InputError(
                f"the recording {file} holds no numeric array. Save each channel as a variable "
                "of its own, outside any struct, cell or table."
            )
        variables = loadmat(file, variable_names=list(sizes))
        return {name: variables[name] for name in sizes}
    except NotImplementedError:
        raise InputError(f"the recording {file} is in format 7.3. Save it with -v7.") from None
    except (MatReadError, ValueError, TypeError, LookupError, OSError, zlib.error) as error:
        raise InputError(
            f"the recording {file} is cut short or is not a MATLAB file ({error}). Copy it again."
        ) from None
