from .constant_speed import resample_to_constant_speed as resample_to_constant_speed
from .pipeline import analyze_recording as analyze_recording
from .results import BEARING_FAULTS as BEARING_FAULTS
from .results import Analysis as Analysis
from .results import ChannelAnalysis as ChannelAnalysis
from .results import ChannelSpectra as ChannelSpectra
from .results import Finding as Finding
from .results import SkippedCheck as SkippedCheck
