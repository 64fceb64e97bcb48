// Draws each method's reliability diagram.

document.querySelectorAll(".reliability").forEach((element, number) => drawReliability(element, data[number]));
