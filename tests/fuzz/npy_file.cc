#include "formats/data/tensor_data.h"
#include "fuzz/targets.h"

namespace edgewise::fuzz {

void npy_file(std::string_view file) {
  const OwnedTensor array = decode_npy(as_mapped(file));
  const Tensor tensor = borrow_tensor(array.view());
  std::string again = npy_header(array.dtype, array.shape);
  again.append(tensor.data<char>(), tensor.type().bytes());
  promise(borrow_tensor(decode_npy(as_mapped(again)).view()) == tensor,
          "an array changes when it is saved again");
}

}  // namespace edgewise::fuzz
