/* png_writer.h: masks, and pictures for the report, as PNGs. */
#ifndef LS_DATA_IMAGE_PNG_WRITER_H
#define LS_DATA_IMAGE_PNG_WRITER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* As a palette's index, it is drawn grey. */
enum { LS_UNLABELLED_INDEX = 255 };
typedef enum { LS_PNG_GREY, LS_PNG_DEEP_GREY, LS_PNG_INDEXES, LS_PNG_COLOUR } ls_png_kind;

/* The colour in which a class is drawn. Class 0 is black. */
void ls_class_colour(uint8_t colour[3], int index);
/* Returns false if it could not be written. */
bool ls_write_png(FILE *out, const void *pixels, int64_t height, int64_t width, ls_png_kind kind);
bool ls_is_own_png(const char *path);

#endif
