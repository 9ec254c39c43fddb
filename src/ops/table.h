// Every primitive operator: its name, the struct that holds its attributes and answers for it, and
// its traits (see ops/op.h). Containers store the names.
#pragma once

// clang-format off
#define EDGEWISE_OPS(OP) \
  OP(Abs,               Activation,        kElementwise) \
  OP(Acos,              Activation,        kElementwise | kSteep) \
  OP(Acosh,             Activation,        kElementwise | kSteep) \
  OP(Affine,            Activation,        kElementwise) \
  OP(Asin,              Activation,        kElementwise | kSteep) \
  OP(Asinh,             Activation,        kElementwise) \
  OP(Atan,              Activation,        kElementwise) \
  OP(Atanh,             Activation,        kElementwise | kSteep) \
  OP(Ceil,              Activation,        kElementwise | kSteep) \
  OP(Clip,              Activation,        kElementwise) \
  OP(Cos,               Activation,        kElementwise) \
  OP(Cosh,              Activation,        kElementwise) \
  OP(Elu,               Activation,        kElementwise) \
  OP(Erf,               Activation,        kElementwise) \
  OP(Exp,               Activation,        kElementwise) \
  OP(Floor,             Activation,        kElementwise | kSteep) \
  OP(Gelu,              Activation,        kElementwise) \
  OP(GeluTanh,          Activation,        kElementwise) \
  OP(HardSigmoid,       Activation,        kElementwise) \
  OP(HardSwish,         Activation,        kElementwise) \
  OP(LeakyRelu,         Activation,        kElementwise) \
  OP(Log,               Activation,        kElementwise | kSteep) \
  OP(Mish,              Activation,        kElementwise) \
  OP(Reciprocal,        Activation,        kElementwise | kSteep) \
  OP(Round,             Activation,        kElementwise | kSteep) \
  OP(ScaledTanh,        Activation,        kElementwise) \
  OP(Sigmoid,           Activation,        kElementwise) \
  OP(Sign,              Activation,        kElementwise | kSteep) \
  OP(Silu,              Activation,        kElementwise) \
  OP(Sin,               Activation,        kElementwise) \
  OP(Sinh,              Activation,        kElementwise) \
  OP(Softplus,          Activation,        kElementwise) \
  OP(Softsign,          Activation,        kElementwise) \
  OP(Sqrt,              Activation,        kElementwise | kSteep) \
  OP(Tan,               Activation,        kElementwise) \
  OP(Tanh,              Activation,        kElementwise) \
  OP(ThresholdedRelu,   Activation,        kElementwise) \
  OP(Add,               Binary,            kElementwise) \
  OP(Sub,               Binary,            kElementwise) \
  OP(Mul,               Binary,            kElementwise) \
  OP(Div,               Binary,            kElementwise) \
  OP(Rem,               Binary,            kElementwise | kSteep) \
  OP(Mod,               Binary,            kElementwise | kSteep) \
  OP(Pow,               Binary,            kElementwise) \
  OP(Max,               Binary,            kElementwise) \
  OP(Min,               Binary,            kElementwise) \
  OP(PRelu,             Binary,            kElementwise) \
  OP(Equal,             Binary,            kElementwise | kCompares) \
  OP(Less,              Binary,            kElementwise | kCompares) \
  OP(LessOrEqual,       Binary,            kElementwise | kCompares) \
  OP(BitwiseAnd,        Binary,            kElementwise) \
  OP(BitwiseOr,         Binary,            kElementwise) \
  OP(BitwiseXor,        Binary,            kElementwise) \
  OP(ShiftLeft,         Binary,            kElementwise) \
  OP(ShiftRight,        Binary,            kElementwise) \
  OP(Cast,              Cast,              kElementwise) \
  OP(BitCast,           Cast,              kElementwise | kTypeBound) \
  OP(Where,             Where,             kElementwise) \
  OP(View,              View,              kMoves) \
  OP(Copy,              Copy,              kMoves | kSliceable) \
  OP(Concat,            Concat,            kMoves | kSliceable) \
  OP(Pad,               Pad,               kMoves) \
  OP(SizeList,          SizeList,          kNoTraits) \
  OP(Iota,              Iota,              kNoTraits) \
  OP(Random,            Random,            kNeverFolded) \
  OP(Gather,            Gather,            kMoves) \
  OP(GatherElements,    GatherElements,    kMoves) \
  OP(GatherND,          GatherND,          kMoves) \
  OP(ScatterElements,   ScatterElements,   kNoTraits) \
  OP(ScatterND,         ScatterND,         kMoves) \
  OP(AccumulateND,      ScatterND,         kNoTraits) \
  OP(Linear,            Convolution,       kRowwise) \
  OP(Conv,              Convolution,       kSliceable) \
  OP(ConvTranspose,     Convolution,       kSliceable) \
  OP(MatMul,            MatMul,            kSliceable) \
  OP(Attention,         Attention,         kSliceable) \
  OP(MaxPool,           Pool,              kSliceable) \
  OP(AveragePool,       Pool,              kSliceable) \
  OP(ArgMaxPool,        Pool,              kNoTraits) \
  OP(ReduceMax,         Reduce,            kRowwise) \
  OP(ReduceMean,        Reduce,            kRowwise) \
  OP(ReduceMin,         Reduce,            kRowwise) \
  OP(ReduceProd,        Reduce,            kRowwise) \
  OP(ReduceSum,         Reduce,            kRowwise) \
  OP(ArgMax,            ArgReduce,         kRowwise) \
  OP(ArgMin,            ArgReduce,         kRowwise) \
  OP(Softmax,           Softmax,           kRowwise) \
  OP(LogSoftmax,        Softmax,           kRowwise) \
  OP(LayerNorm,         LayerNorm,         kRowwise) \
  OP(RmsNorm,           RmsNorm,           kRowwise) \
  OP(CumProd,           Cumulative,        kNoTraits) \
  OP(CumSum,            Cumulative,        kNoTraits) \
  OP(Det,               Det,               kNoTraits) \
  OP(RNN,               Recurrent,         kNoTraits) \
  OP(GRU,               Recurrent,         kNoTraits) \
  OP(LSTM,              Recurrent,         kNoTraits) \
  OP(Resize,            Resize,            kNoTraits) \
  OP(GridSample,        GridSample,        kNoTraits) \
  OP(RoiAlign,          RoiAlign,          kNoTraits) \
  OP(TopIndices,        TopIndices,        kNoTraits) \
  OP(NonZero,           NonZero,           kNoTraits) \
  OP(Unique,            Unique,            kNoTraits) \
  OP(NonMaxSuppression, NonMaxSuppression, kNoTraits) \
  OP(Quantize,          Quantize,          kElementwise) \
  OP(FitGrid,           FitGrid,           kTypeBound) \
  OP(QuantizeOnGrid,    QuantizeOnGrid,    kElementwise | kTypeBound) \
  OP(Dequantize,        Dequantize,        kElementwise) \
  OP(Lookup,            Lookup,            kElementwise | kQuantized) \
  OP(QAdd,              QBinary,           kElementwise | kQuantized) \
  OP(QMul,              QBinary,           kElementwise | kQuantized) \
  OP(QReduceMean,       QReduceMean,       kRowwise | kQuantized) \
  OP(QLinear,           QConvolution,      kRowwise | kQuantized) \
  OP(QConv,             QConvolution,      kSliceable | kQuantized) \
  OP(DequantizeBlocks,  DequantizeBlocks,  kTypeBound | kNeverFolded) \
  OP(BlockLinear,       BlockLinear,       kTypeBound) \
  OP(Embedding,         Embedding,         kTypeBound) \
  OP(Rotary,            Rotary,            kNoTraits) \
  OP(AppendCache,       AppendCache,       kTypeBound) \
  OP(ReadCache,         ReadCache,         kTypeBound) \
  OP(VisibleKeys,       VisibleKeys,       kTypeBound) \
  OP(CachedAttention,   CachedAttention,   kTypeBound) \
  OP(Chain,             Chain,             kSliceable) \
  OP(Custom,            Custom,            kTypeBound) \
  OP(Delegate,          Delegate,          kTypeBound)
// clang-format on
