/* Reads into BWA, and SAM out of it.
 *
 * pybwa's build of mem_aln2sam makes BAM records that are not those of bwa mem: it loses the flags
 * for proper pairs, first and second reads and secondary hits, and cuts the wrong end off a
 * hard-clipped reverse read. The one here takes its place.
 */

#include <inttypes.h>

#include "shim.h"

enum { PAIRED = 1, UNMAPPED = 4, MATE_UNMAPPED = 8, REVERSE = 16, MATE_REVERSE = 32 };
/* SHADOWED is a true secondary hit. SPLIT is BWA's own mark for one that -M only calls so. */
enum { SHADOWED = 0x100, SPLIT = 0x10000 };
enum { MATCH, INSERTION, DELETION, CLIP };
enum { OPTION_REFERENCE_TAG = 0x100, OPTION_SOFT_CLIP = 0x200, OPTION_XB = 0x2000 };

/* Set by library.py. */
int nacre_flags;
char *nacre_read_group;

static int kind(const struct hit *hit, int operation) { return hit->cigar[operation] & 15; }
static int length(const struct hit *hit, int operation) { return hit->cigar[operation] >> 4; }

static int is_hard_clipped(const struct hit *hit, int rank) {
    return rank > 0 && !hit->is_alt && !(nacre_flags & OPTION_SOFT_CLIP);
}

static void put_cigar(FILE *out, const struct hit *hit, int hard) {
    for (int i = 0; i < hit->operations; i++)
        fprintf(out, "%d%c", length(hit, i), (hard ? "MIDHH" : "MIDSS")[kind(hit, i)]);
    if (!hit->operations) fputc('*', out);
}

static int64_t five_prime_end(const struct hit *hit) {
    int64_t span = 0;
    for (int i = 0; i < hit->operations; i++)
        if (kind(hit, i) == MATCH || kind(hit, i) == DELETION) span += length(hit, i);
    return hit->position + (hit->reverse ? span - 1 : 0);
}

static int64_t template_length(const struct hit *hit, const struct hit *mate) {
    if (hit->contig != mate->contig || !hit->operations || !mate->operations) return 0;
    int64_t distance = five_prime_end(mate) - five_prime_end(hit);
    return distance + (distance > 0) - (distance < 0);
}

/* SAM places an unmapped read where its mate is. */
static void follow(struct hit *hit, const struct hit *other) {
    if (hit->contig >= 0 || other->contig < 0) return;
    hit->contig = other->contig;
    hit->position = other->position;
    hit->reverse = other->reverse;
    hit->operations = 0;
}

static void put_bases(FILE *out, const struct read *read, const struct hit *hit, int hard) {
    int begin = 0, end = read->length, last = hit->operations - 1;
    if (hard && last >= 0 && kind(hit, 0) >= CLIP) begin += length(hit, 0);
    if (hard && last >= 0 && kind(hit, last) >= CLIP) end -= length(hit, last);
    /* The CIGAR runs along the reference, and so against a reverse read. */
    int first = hit->reverse ? read->length - 1 : 0, step = hit->reverse ? -1 : 1;
    const char *letters = hit->reverse ? "TGCAN" : "ACGTN";
    for (int i = begin; i < end; i++) putc_unlocked(letters[+read->bases[first + step * i]], out);
    if (begin == end) fputc('*', out);
    fputc('\t', out);
    if (!read->quality)
        fputc('*', out);
    else
        for (int i = begin; i < end; i++) putc_unlocked(read->quality[first + step * i], out);
}

static void put_other_parts(FILE *out, const struct contig *contigs, const struct hit *hits,
                            int count, int rank) {
    const char *tag = "\tSA:Z:";
    for (const struct hit *part = hits; part < hits + count; part++) {
        if (part == hits + rank || part->flag & SHADOWED) continue;
        fprintf(out, "%s%s,%" PRId64 ",%c,", tag, contigs[part->contig].name, part->position + 1,
                part->reverse ? '-' : '+');
        put_cigar(out, part, 0);
        fprintf(out, ",%d,%d;", part->mapq, part->edits);
        tag = "";
    }
}

/* Returns the line for hits[rank], which BWA adds to the read's records. */
char *mem_aln2sam(const void *options, const struct genome *genome, void *scratch,
                  const struct read *read, int count, const struct hit *hits, int rank,
                  const struct hit *paired) {
    const struct contig *contigs = genome->contigs;
    struct hit hit = hits[rank], mate = paired ? *paired : (struct hit){.contig = -1};
    int flag = (hit.flag & ~SPLIT) | (hit.flag & SPLIT ? SHADOWED : 0);
    if (hit.contig < 0) flag |= UNMAPPED;
    if (paired) {
        flag |= PAIRED | (mate.contig < 0 ? MATE_UNMAPPED : 0);
        follow(&hit, &mate);
        follow(&mate, &hit);
    }
    flag |= (hit.reverse ? REVERSE : 0) | (mate.reverse ? MATE_REVERSE : 0);

    char *line;
    size_t size;
    FILE *out = allocated(open_memstream(&line, &size));
    fprintf(out, "%s\t%d\t", read->name, flag);
    if (hit.contig < 0) {
        fputs("*\t0\t0\t*", out);
    } else {
        fprintf(out, "%s\t%" PRId64 "\t%d\t", contigs[hit.contig].name, hit.position + 1, hit.mapq);
        put_cigar(out, &hit, is_hard_clipped(&hit, rank));
    }
    if (mate.contig < 0)
        fputs("\t*\t0\t0\t", out);
    else
        fprintf(out, "\t%s\t%" PRId64 "\t%" PRId64 "\t",
                mate.contig == hit.contig ? "=" : contigs[mate.contig].name, mate.position + 1,
                template_length(&hit, &mate));
    if (hit.flag & SHADOWED)
        fputs("*\t*", out);
    else
        put_bases(out, read, &hit, is_hard_clipped(&hit, rank));

    if (hit.operations)
        fprintf(out, "\tNM:i:%d\tMD:Z:%s", hit.edits, (char *)(hit.cigar + hit.operations));
    if (mate.operations) {
        fputs("\tMC:Z:", out);
        put_cigar(out, &mate, is_hard_clipped(&mate, rank));
    }
    if (paired) fprintf(out, "\tMQ:i:%d", mate.mapq);
    if (hit.score >= 0) fprintf(out, "\tAS:i:%d", hit.score);
    if (hit.second_score >= 0) fprintf(out, "\tXS:i:%d", hit.second_score);
    if (*nacre_read_group) fprintf(out, "\tRG:Z:%s", nacre_read_group);
    if (!(hit.flag & SHADOWED)) {
        put_other_parts(out, contigs, hits, count, rank);
        if (hit.alt_score > 0) fprintf(out, "\tpa:f:%.3f", (double)hit.score / hit.alt_score);
    }
    if (hit.alternatives)
        fprintf(out, "\tX%c:Z:%s", nacre_flags & OPTION_XB ? 'B' : 'A', hit.alternatives);
    if (*read->comment) fprintf(out, "\t%s", read->comment);
    if (nacre_flags & OPTION_REFERENCE_TAG && hit.contig >= 0 && *contigs[hit.contig].description) {
        fputs("\tXR:Z:", out);
        for (const char *c = contigs[hit.contig].description; *c; c++)
            fputc(*c == '\t' ? ' ' : *c, out);
    }
    fputc('\n', out);
    require(!fclose(out), "formatting SAM");
    return line;
}

typedef void process_seqs(const void *options, const void *bwt, const struct genome *,
                          const void *bases, int64_t done, int count, struct read *,
                          const void *insert_sizes, void *header);

static char *next_field(char **text) {
    char *field = *text;
    *text += strlen(field) + 1;
    return field;
}

/* Aligns the reads in text, each a name, comment, bases and qualities, all ended by NUL. Returns
 * their SAM, with a NUL after each read's, for the caller to free. */
char *nacre_align(process_seqs *process, const void *options, const struct index *index,
                  const void *insert_sizes, int64_t done, int count, char *text, size_t *size) {
    struct read *reads = allocated(calloc(count, sizeof *reads));
    for (struct read *read = reads; read < reads + count; read++) {
        read->name = next_field(&text);
        read->comment = next_field(&text);
        read->bases = next_field(&text);
        read->length = strlen(read->bases);
        read->quality = next_field(&text);
        if (!*read->quality) read->quality = NULL;
    }
    process(options, index->bwt, index->genome, index->bases, done, count, reads, insert_sizes, 0);

    char *sam;
    FILE *out = allocated(open_memstream(&sam, size));
    for (struct read *read = reads; read < reads + count; read++) {
        for (int i = 0; i < read->records->count; i++) {
            fputs(read->records->lines[i], out);
            free(read->records->lines[i]);
        }
        fputc(0, out);
        free(read->records->lines);
        free(read->records);
    }
    require(!ferror(out) && !fclose(out), "collecting SAM");
    free(reads);
    return sam;
}

/* Returns the header's @SQ lines. With ignore_alt, no contig is an ALT from here on. */
char *nacre_contigs(const struct index *index, int ignore_alt) {
    char *lines;
    size_t size;
    FILE *out = allocated(open_memstream(&lines, &size));
    for (int i = 0; i < index->genome->count; i++) {
        struct contig *contig = &index->genome->contigs[i];
        contig->is_alt &= !ignore_alt;
        fprintf(out, "@SQ\tSN:%s\tLN:%d%s\n", contig->name, contig->length,
                contig->is_alt ? "\tAH:*" : "");
    }
    require(!fclose(out), "listing contigs");
    return lines;
}
