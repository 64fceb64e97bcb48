document.querySelectorAll(".reliability").forEach((element, number) => drawReliability(element, data[number]));
