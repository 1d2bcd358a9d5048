"""The ENVI and ESRI raster formats."""
