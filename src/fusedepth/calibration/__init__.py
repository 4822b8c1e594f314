"""Finding and reading calibrations."""

from fusedepth.calibration.documents import load_documents
from fusedepth.calibration.finder import CalibrationFinder
from fusedepth.calibration.reading import blamed_on, names_of, read_calibration, read_camera

__all__ = ["CalibrationFinder", "blamed_on", "load_documents", "names_of", "read_calibration", "read_camera"]
