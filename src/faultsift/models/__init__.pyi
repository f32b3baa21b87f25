from .elm import ELMClassifier as ELMClassifier
from .kernel_pca import KernelPCA as KernelPCA
from .largevis import LargeVis as LargeVis
from .svm import SVC as SVC
from .svm import SVR as SVR
from .twin_elm import TwinELMClassifier as TwinELMClassifier
