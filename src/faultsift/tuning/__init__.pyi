from .search import PopulationSearchCV as PopulationSearchCV
from .svm import TunedSVC as TunedSVC
from .svm import TunedSVR as TunedSVR
