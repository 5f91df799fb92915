from .components.declare import component as component
from .components.grids import grid as grid
from .errors import ConfigError as ConfigError
from .errors import DataError as DataError
from .errors import Error as Error
from .errors import EstimationError as EstimationError
from .errors import ForecasterError as ForecasterError
from .errors import InfeasibleError as InfeasibleError
from .errors import StorageError as StorageError
from .market import History as History
from .market import Market as Market

__version__: str
