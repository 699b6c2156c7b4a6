#include "data/pack/formats.h"

#include <string.h>
#include <sys/stat.h>

#include "data/files.h"
#include "data/pack/header.h"

#define AT(offset, signature) offset, sizeof(signature) - 1, signature
#define NETCDF_3 "NetCDF-3; convert it to NetCDF-4, which is HDF5, with: nccopy -k nc4 IN.nc OUT.nc"
#define PICKLE "a Python pickle; save its arrays with numpy.savez, or get CIFAR's binary version"
#define UTF_16 "UTF-16 text; save it as CSV in UTF-8"
#define HTML "an HTML page; download the data again"
#define JSON "JSON; save it as CSV, as with pandas.read_json(FILE).to_csv(NEW, index=False)"
#define ARROW \
    "Arrow or Feather; save it as CSV, as with pandas.read_feather(FILE).to_csv(NEW, index=False)"
#define R_DATA "R data; save it with write.csv(TABLE, NEW, row.names = FALSE)"
#define NIFTI "NIfTI; save its array as .npy"

/* The first that fits counts. */
static const struct {
    int offset;
    size_t length;
    const char *signature, *what;
} known[] = {
    {AT(0, "CDF\x01"), NETCDF_3},
    {AT(0, "CDF\x02"), NETCDF_3},
    {AT(0, "CDF\x05"), NETCDF_3},
    {AT(0, "\x0e\x03\x13\x01"), "HDF4; convert it to HDF5 with h4toh5"},
    {AT(0, "GRIB\0"), "GRIB; convert it to NetCDF-4"},
    {AT(0, "GRIB\xff"), "GRIB; convert it to NetCDF-4"},
    {AT(0, "SIMPLE  ="), "FITS; save its arrays with numpy.savez"},
    {AT(128, "DICM"), "DICOM; save its pixels as .npy or PNG"},
    {AT(344, "n+1\0"), NIFTI},
    {AT(4, "n+2\0"), NIFTI},
    {AT(8, "WAVEfmt"), "WAV audio; save its samples as .npy"},
    {AT(0, "PAR1\x15"),
     "Parquet; save it as CSV, as with pandas.read_parquet(FILE).to_csv(NEW, index=False)"},
    {AT(0, "ARROW1"), ARROW},
    {AT(0, "FEA1\0"), ARROW},
    {AT(0, "\xff\xff\xff\xff"), ARROW},
    {AT(0, "SQLite format 3"), "an SQLite database; export the table as CSV"},
    {AT(0, "\xd0\xcf\x11\xe0"),
     "an Excel 97-2003 workbook, or another file of Office; save the sheet as CSV in UTF-8"},
    {AT(0, "RDX2\n"), R_DATA},
    {AT(0, "RDX3\n"), R_DATA},
    {AT(0, "X\n\0\0\0"), R_DATA},
    {AT(0, "$FL2@"), "SPSS data; save it as CSV"},
    {AT(0, "<stata_dta>"), "Stata data; save it as CSV"},
    {AT(0, "# Created by Octave"), "Octave's text format; save it with -v7"},
    {AT(0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"),
     "a PyTorch file; save its tensors with numpy.savez"},
    {AT(0, "\x80\x02"), PICKLE},
    {AT(0, "\x80\x03"), PICKLE},
    {AT(0, "\x80\x04"), PICKLE},
    {AT(0, "\x80\x05"), PICKLE},
    {AT(4, "\0\0\0\0{\""), "safetensors, which is for weights; save the data with numpy.savez"},
    {AT(257, "ustar"), "a tar archive; extract it, and name the files in it"},
    {AT(0, "7z\xbc\xaf"), "a 7-Zip archive; extract it, and name the files in it"},
    {AT(0, "Rar!\x1a"), "a RAR archive; extract it, and name the files in it"},
    {AT(4, "1AY&SY"), "compressed with bzip2; unpack it with bunzip2"},
    {AT(0, "\xfd"
           "7zXZ"),
     "compressed with xz; unpack it with unxz"},
    {AT(0, "\x28\xb5\x2f\xfd"), "compressed with Zstandard; unpack it with unzstd"},
    {AT(0, "%PDF-"), "a PDF document; name the data"},
    {AT(0, "\xff\xfe"), UTF_16},
    {AT(0, "\xfe\xff"), UTF_16},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer; run git lfs pull"},
    {AT(0, "<!DOCTYPE"), HTML},
    {AT(0, "<!doctype"), HTML},
    {AT(0, "<html"), HTML},
    {AT(0, "<?xml"), "XML; save it as CSV"},
    {AT(0, "{\""), JSON},
    {AT(0, "[{"), JSON},
    {AT(0, "{\n"), JSON},
    {AT(0, "[\n"), JSON},
};

static bool holds(const char *start, int64_t size, int offset, size_t length,
                  const char *signature) {
    return offset + (int64_t)length <= size && !memcmp(start + offset, signature, length);
}

/* These have no signature. */
static const char *known_by_name(const char *path) {
    if (ls_ends_with(path, ".arff")) return "ARFF; save it as CSV";
    if (ls_ends_with(path, ".pkl") || ls_ends_with(path, ".pickle")) return PICKLE;
    if (ls_ends_with(path, ".json") || ls_ends_with(path, ".jsonl")) return JSON;
    return strcasestr(basename(path), ".tfrecord") ? "a TFRecord file; save its arrays as HDF5"
                                                   : NULL;
}

int ls_refuse_format(const char *path, const char *start, int64_t size, ls_error *err) {
    const char *what = known_by_name(path);
    for (int i = LS_COUNT(known) - 1; i >= 0; i--)
        if (holds(start, size, known[i].offset, known[i].length, known[i].signature))
            what = known[i].what;
    return what ? LS_REFUSE(err, "%s: this is %s", path, what) : 0;
}

static int format_of_bytes(ls_format *format, const char *path, const char *start, int64_t size,
                           ls_error *err) {
    bool zip = holds(start, size, AT(0, "PK\x03\x04")) || holds(start, size, AT(0, "PK\x05\x06"));
    bool matlab_5 = holds(start, size, AT(124, "\0\1IM")) || holds(start, size, AT(124, "\1\0MI"));
    bool hdf5 = holds(start, size, AT(0, "\x89HDF")) || holds(start, size, AT(512, "\x89HDF"));
    ls_header_parser *parser = ls_header_parser_for(path, start, size);
    *format = zip                                     ? LS_NPZ
              : parser && !ls_ends_with(path, ".mat") ? LS_PLAIN_ARRAY
              : matlab_5 && !hdf5                     ? LS_MATLAB_5
                                                      : LS_STORED_FORMAT;
    if (*format || hdf5 || holds(start, size, AT(0, "MATLAB"))) return 0;
    if (!size) return LS_REFUSE(err, "%s: the file is empty; export or download it again", path);
    if (!ls_is_hdf5_name(path)) LS_TRY(ls_refuse_format(path, start, size, err));
    /* It starts with a type of under 5000, in either byte order. */
    if (ls_ends_with(path, ".mat") &&
        (holds(start, size, AT(0, "\0\0")) || holds(start, size, AT(2, "\0\0"))))
        return LS_REFUSE(err, "%s: this is MATLAB 4; save it with -v7", path);
    if (ls_is_hdf5_name(path)) return 0;
    *format = LS_CSV;
    if (!memchr(start, 0, (size_t)size) || ls_ends_with(path, ".csv")) return 0;
    return LS_REFUSE(err,
                     "%s: not in a format that Lockstep reads; give HDF5, .npy, .npz, MATLAB, CSV, "
                     "IDX, CIFAR binary (named .bin) or a folder of photos",
                     path);
}

int ls_find_format(ls_format *format, const char *path, ls_error *err) {
    struct stat info;
    *format = LS_STORED_FORMAT;
    if (stat(path, &info) || !S_ISREG(info.st_mode) || ls_is_photo_file(path)) return 0;
    /* An empty shard is the catalog's to report. */
    if (!info.st_size && ls_is_hdf5_name(path)) return 0;
    ls_byte_stream stream = {0};
    char start[1024];
    int64_t size;
    int status = ls_stream_open(&stream, path, err);
    if (!status) status = ls_stream_read(&size, start, sizeof start, &stream, err);
    ls_stream_close(&stream);
    return status ? status : format_of_bytes(format, path, start, size, err);
}
