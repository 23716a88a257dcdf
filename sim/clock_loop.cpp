// Clocks the Verilated design. The caller supplies and reads what is on the wire in each cycle.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "Vtop.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace {

constexpr uint64_t HALF_CYCLE_FS = 4'000'000;

struct Board {
    VerilatedContext context;
    Vtop top{&context};
    uint64_t now_fs = 0, role_edge_fs = 0, role_period_fs = 0;
#if VM_TRACE
    VerilatedVcdC trace;
#endif

    void settle([[maybe_unused]] uint64_t time_fs) {
        top.eval();
#if VM_TRACE
        // Edges that coincide are shown a picosecond apart, in the order in which they were made.
        context.time(std::max(time_fs / 1000, context.time() + 1));
        trace.dump(context.time());
#endif
    }

    // Runs the role's clock up to the next edge of the 125 MHz clock, then makes that edge.
    void half_cycle(bool level, uint8_t nibble, uint8_t control) {
        now_fs += HALF_CYCLE_FS;
        while (role_edge_fs < now_fs) {
            top.role_clk = !top.role_clk;
            // Unless it is traced, a falling edge can share the evaluation that comes next anyway.
            const uint64_t next_fs = role_edge_fs + role_period_fs / 2;
            if (top.role_clk || next_fs < now_fs || VM_TRACE) settle(role_edge_fs);
            role_edge_fs = next_fs;
        }
        top.rx_data = nibble;
        top.rx_ctl = control;
        top.clk = level;
        settle(now_fs);
    }
};

}  // namespace

extern "C" {

Board* board_open(const char* record, size_t size, uint64_t role_period_fs,
                  [[maybe_unused]] const char* trace) {
    auto* board = new Board;
    board->role_period_fs = role_period_fs;
    board->role_edge_fs = role_period_fs / 2;
    std::memcpy(board->top.record.data(), record, size);
#if VM_TRACE
    board->context.traceEverOn(true);
    board->top.trace(&board->trace, 99);
    board->trace.open(trace);
#endif
    board->top.eval();
    return board;
}

// Each array has a byte a cycle. Bit 0 of a control byte belongs to the rising edge and bit 1 to
// the falling one. Returns the number of cycles up to the last in which the role had work.
// `ticks` more than are due come at the start, one every other cycle.
size_t board_run(Board* board, size_t cycles, size_t ticks, const uint8_t* rx_data,
                 const uint8_t* rx_control, uint8_t* tx_data, uint8_t* tx_control) {
    size_t worked = 0;
    Vtop& top = board->top;
    for (size_t n = 0; n < cycles; n++) {
        top.hurry = n % 2 == 0 && n / 2 < ticks;
        board->half_cycle(true, rx_data[n] & 15, rx_control[n] & 1);
        tx_data[n] = top.tx_data;
        tx_control[n] = top.tx_ctl;
        board->half_cycle(false, rx_data[n] >> 4, rx_control[n] >> 1);
        tx_data[n] |= top.tx_data << 4;
        tx_control[n] |= top.tx_ctl << 1;
        if (top.working) worked = n + 1;
    }
    return worked;
}

void board_close(Board* board) {
    board->top.final();
    delete board;
}
}
